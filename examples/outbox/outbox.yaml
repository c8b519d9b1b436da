title: A checkout does not wait for the outbox worker
setup:
  - command: python migrate.py
sessions:
  worker:
    command: python worker.py --once
  checkout:
    command: python checkout.py 501 ann@example.com
steps:
  - worker: {until: SKIP LOCKED}
  - checkout: {finish: true}
    expect: ok
  - worker: {finish: true}
after:
  - sql: SELECT count(*) FROM outbox WHERE published = FALSE AND id <= 500
    rows: [0]
