import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/**
 * A Kafka Streams application: Counter ADDR STATE_DIR. For each "id:word" in the topic "words" it writes
 * "word:id count" to "counts", with the times that it has seen the word. It exits if Streams gives up.
 */
public class Counter {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream("words")
            .map((id, word) -> KeyValue.pair(word, id))
            .groupByKey()
            .aggregate(() -> "none 0", (word, id, last) -> id + " " + (Long.parseLong(last.split(" ")[1]) + 1))
            .toStream()
            .to("counts");

        var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
            "bootstrap.servers", args[0],
            "state.dir", args[1],
            "application.id", "counter",
            "processing.guarantee", "exactly_once_v2",
            "default.key.serde", Serdes.StringSerde.class,
            "default.value.serde", Serdes.StringSerde.class,
            "statestore.cache.max.bytes", 0, // so that every record has a result
            "repartition.purge.interval.ms", 1000,
            "session.timeout.ms", 6000,
            "heartbeat.interval.ms", 500)));
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
