// Usage: node with_mysql2.js query|execute
const mysql = require("mysql2/promise");

async function withdraw(method) {
  const pool = mysql.createPool(process.env.DATABASE_URL);
  const connection = await pool.getConnection();
  await connection.changeUser({});
  await connection.beginTransaction();
  const [[{ balance }]] = await connection[method](
    "SELECT balance FROM accounts WHERE id = ? FOR UPDATE",
    [10],
  );
  await connection[method]("UPDATE accounts SET balance = ? WHERE id = ?", [balance - 1, 10]);
  await connection.commit();
  connection.release();
  await pool.end();
}

withdraw(process.argv[2]);
