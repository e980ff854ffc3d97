import java.util.HashMap;
import org.apache.kafka.connect.cli.ConnectDistributed;

/** A worker of Kafka Connect in distributed mode: Worker NAME=VALUE... It prints the URL of its REST API. */
public class Worker {
    public static void main(String[] args) {
        var settings = new HashMap<String, String>();
        for (var setting : args) {
            var parts = setting.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        var connect = new ConnectDistributed().startConnect(settings);
        System.out.println(connect.rest().serverUrl());
        connect.awaitStop();
    }
}
