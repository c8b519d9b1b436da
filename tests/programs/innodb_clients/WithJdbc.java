// Usage: java -cp mariadb-java-client.jar WithJdbc.java OPTIONS
import java.sql.DriverManager;
import java.sql.SQLException;

public class WithJdbc {
    public static void main(String[] options) throws SQLException {
        var env = System.getenv();
        var url = "jdbc:mariadb://%s:%s/%s?%s".formatted(
            env.get("MYSQL_HOST"), env.get("MYSQL_PORT"), env.get("MYSQL_DATABASE"), options[0]);
        try (var connection =
                DriverManager.getConnection(url, env.get("MYSQL_USER"), env.get("MYSQL_PWD"))) {
            connection.setAutoCommit(false);
            var read = connection.prepareStatement(
                "SELECT balance FROM accounts WHERE id = ? FOR UPDATE");
            read.setInt(1, 10);
            var account = read.executeQuery();
            account.next();
            var write = connection.prepareStatement("UPDATE accounts SET balance = ? WHERE id = ?");
            write.setInt(1, account.getInt("balance") - 1);
            write.setInt(2, 10);
            write.executeUpdate();
            connection.commit();
        }
    }
}
