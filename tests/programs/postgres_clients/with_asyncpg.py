import asyncio

import asyncpg


async def main():
    async with (
        asyncpg.create_pool(min_size=1) as pool,
        pool.acquire() as connection,
        connection.transaction(),
    ):
        await connection.execute("UPDATE accounts SET balance = balance - $1 WHERE id = $2", 7, 10)
        print(await connection.fetchval("SELECT balance FROM accounts WHERE id = $1", 10))


asyncio.run(main())
