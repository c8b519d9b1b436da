// Each case has tables of its own. Those of the safe ones start with `safe`.
// With the argument `savepoints`, each test is a transaction that is rolled back.
const url = process.env.DATABASE_URL;
const isPostgres = url.startsWith("postgres");
const inSavepoints = process.argv[2] === "savepoints";
let db;

async function query(sql, ...values) {
  if (!isPostgres) return (await (values.length ? db.execute(sql, values) : db.query(sql)))[0];
  let n = 0;
  return (await db.query(sql.replace(/\?/g, () => `$${++n}`), values)).rows;
}

async function transaction(work) {
  await query(inSavepoints ? "SAVEPOINT app" : "BEGIN");
  await work();
  await query(inSavepoints ? "RELEASE SAVEPOINT app" : "COMMIT");
}

async function add(table, column = "n", value = 0) {
  const sql = `INSERT INTO ${table} (${column}) VALUES (?)`;
  return isPostgres ? (await query(`${sql} RETURNING id`, value))[0].id : (await query(sql, value)).insertId;
}

const bump = (table, id) => query(`UPDATE ${table} SET n = n + 1 WHERE id = ?`, id);
const lock = (table, id, how = "FOR UPDATE") => query(`SELECT n FROM ${table} WHERE id = ? ${how}`, id);
const two = async (...what) => [await add(...what), await add(...what)];
const bumpAll = async (rows) => { for (const [table, id] of rows) await bump(table, id); };
const of = (table, ids) => ids.map((id) => [table, id]);

const tests = [
  async (turn) => {
    const ids = turn(await two("accounts"));
    await transaction(() => bumpAll(of("accounts", ids)));
  },
  async (turn) => {
    const rows = turn([["stock", await add("stock")], ["invoices", await add("invoices")]]);
    await transaction(() => bumpAll(rows));
  },
  async (turn, run) => {
    const names = turn([`blue ${run}`, `red ${run}`]);
    await transaction(async () => { for (const name of names) await add("tags", "name", name); });
    await transaction(async () => { for (const name of names.sort()) await add("safe_tags", "name", name); });
  },
  async () => {
    const share = isPostgres ? "FOR SHARE" : "LOCK IN SHARE MODE";
    for (const [table, how] of [["quotas", share], ["safe_quotas", "FOR UPDATE"]]) {
      const id = await add(table);
      await transaction(async () => { await lock(table, id, how); await bump(table, id); });
    }
  },
  async () => {
    const cart = await add("carts"), line = await add("cart_lines", "parent_id", cart);
    await transaction(() => bumpAll([["cart_lines", line], ["carts", cart]]));
    await transaction(() => query("DELETE FROM carts WHERE id = ?", cart));
  },
  async () => {
    const author = await add("authors");
    await transaction(async () => {
      await bump("books", await add("books", "parent_id", author));
      await lock("authors", author);
    });
  },
  async (turn) => {
    const ids = turn(await two("safe_sorted"));
    await transaction(() => bumpAll(of("safe_sorted", ids.sort((a, b) => a - b))));
  },
  async (turn) => {
    const [one, other] = turn([1, 2]);
    const ids = [await add("safe_ranked", "n", one), await add("safe_ranked", "n", other)];
    await transaction(async () => {
      const rows = await query("SELECT id FROM safe_ranked WHERE id IN (?, ?) ORDER BY n", ...ids);
      await bumpAll(of("safe_ranked", rows.map((row) => row.id)));
    });
  },
  async (turn) => {
    const team = await add("safe_teams"), ids = turn(await two("safe_members", "parent_id", team));
    await transaction(async () => { await lock("safe_teams", team); await bumpAll(of("safe_members", ids)); });
  },
  async () => {
    const left = await add("safe_left"), right = await add("safe_right");
    await transaction(() => bumpAll([["safe_left", left], ["safe_right", right]]));
    await transaction(() => bump("safe_right", right));
    await transaction(() => bump("safe_left", left));
  },
];

async function main() {
  if (isPostgres) await (db = new (require("pg").Client)(url)).connect();
  else db = await require("mysql2/promise").createConnection(url);
  const parents = { cart_lines: "carts", books: "authors", safe_members: "safe_teams" };
  const safe = "tags quotas sorted ranked teams left right".split(" ").map((name) => `safe_${name}`);
  for (const table of [..."accounts stock invoices tags quotas carts authors".split(" "), ...safe, ...Object.keys(parents)]) {
    const id = isPostgres ? "SERIAL" : "INT AUTO_INCREMENT";
    const parent = `, parent_id INT, FOREIGN KEY (parent_id) REFERENCES ${parents[table]} (id) ON DELETE CASCADE`;
    await query(`CREATE TABLE ${table} (id ${id} PRIMARY KEY, name VARCHAR(40) UNIQUE, n INT DEFAULT 0${parents[table] ? parent : ""})`);
  }
  for (let run = 0; run < 2 * Number(process.env.TIMES || 1); run++) {
    for (const test of tests) {
      if (inSavepoints) await query("BEGIN");
      await test((items) => (run % 2 ? items.reverse() : items), run);
      if (inSavepoints) await query("ROLLBACK");
    }
  }
  await db.end();
}

main();
