import java.sql.DriverManager;

class WithJdbc {
    public static void main(String[] arguments) throws Exception {
        var env = System.getenv();
        var url = "jdbc:postgresql://" + env.get("PGHOST") + ":" + env.get("PGPORT") + "/" + env.get("PGDATABASE");
        try (var connection = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
            connection.setAutoCommit(false);
            var update = connection.prepareStatement("UPDATE accounts SET balance = balance - ? WHERE id = ?");
            // Past its fifth use, the driver prepares the statement on the server.
            for (int n = 0; n < 7; n++) {
                update.setInt(1, 1);
                update.setLong(2, 10);
                update.addBatch();
            }
            update.executeBatch();
            var read = connection.prepareStatement("SELECT balance FROM accounts ORDER BY id DESC");
            read.setFetchSize(2);
            var balance = 0;
            for (var rows = read.executeQuery(); rows.next();) {
                balance = rows.getInt(1);
            }
            System.out.println(balance);
            connection.commit();
        }
    }
}
