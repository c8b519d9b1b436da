"""Steps a relay of either family."""


def step(relay):
    assert relay.receive()
    return relay.forward()


def steps_of(relay):
    steps = []
    while relay.receive():
        reply = relay.forward()
        steps.append((relay.statement, reply))
    return steps


def texts(steps):
    return [text for text, _ in steps]
