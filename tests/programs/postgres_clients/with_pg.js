const { Pool } = require("pg");

async function main() {
  const pool = new Pool();
  const client = await pool.connect();
  await client.query("BEGIN");
  await client.query("UPDATE accounts SET balance = balance - $1 WHERE id = $2", [7, 10]);
  const read = { name: "read", text: "SELECT balance FROM accounts WHERE id = $1", values: [10] };
  await client.query(read);
  console.log(`${(await client.query(read)).rows[0].balance}`);
  await client.query("COMMIT");
  client.release();
  await pool.end();
}

main();
