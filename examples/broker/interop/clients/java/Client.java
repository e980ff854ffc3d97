import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Apache Kafka's own client, behind the commands that doc.go describes. */
public class Client {
    static final Map<String, Object> config = new HashMap<>();
    static volatile boolean stopping;

    public static void main(String[] args) throws Exception {
        config.put("bootstrap.servers", args[1]);
        if (System.getenv("CA_FILE") != null) {
            config.putAll(Map.of(
                "security.protocol", "SASL_SSL", "sasl.mechanism", "SCRAM-SHA-512",
                "ssl.truststore.type", "PEM", "ssl.truststore.location", System.getenv("CA_FILE"),
                "sasl.jaas.config", "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"%s\" password=\"%s\";"
                    .formatted(System.getenv("SASL_USER"), System.getenv("SASL_PASSWORD"))));
        }
        switch (args[2]) {
            case "create" -> create(args[3], Integer.parseInt(args[4]));
            case "produce" -> produce(args[3], args[4]);
            case "consume" -> consume(args[3], args[4]);
            case "read" -> read(args[3], args[4].split(","));
            case "transact" -> transact(args[3], args[4]);
            case "attempt" -> attempt(args[3], args[4]);
            default -> throw new IllegalArgumentException(args[2]);
        }
    }

    static KafkaProducer<String, String> producer() {
        return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    }

    static KafkaConsumer<String, String> consumer() {
        return new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    }

    static KafkaConsumer<String, String> member(String topic, String group) {
        config.putAll(Map.of("group.id", group, "auto.offset.reset", "earliest"));
        if (System.getenv("READ_COMMITTED") != null) {
            config.put("isolation.level", "read_committed");
        }
        if (System.getenv("NEW_PROTOCOL") != null) {
            config.put("group.protocol", "consumer");
        }
        var consumer = consumer();
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    static Iterable<String> input() {
        return new BufferedReader(new InputStreamReader(System.in)).lines()::iterator;
    }

    static ProducerRecord<String, String> record(String topic, String line, String codec) {
        var parts = line.split(":");
        var record = new ProducerRecord<>(topic, parts[0], parts.length > 1 ? parts[1] : null);
        record.headers().add("codec", codec.getBytes());
        return record;
    }

    static void create(String topic, int partitions) throws Exception {
        try (var admin = Admin.create(config)) {
            admin.createTopics(List.of(new NewTopic(topic, Optional.of(partitions), Optional.empty()))).all().get();
        }
    }

    static void produce(String topic, String codec) throws Exception {
        config.put("compression.type", codec);
        config.put("compression.zstd.level", System.getenv().getOrDefault("ZSTD_LEVEL", "3"));
        var sent = new ArrayList<Future<RecordMetadata>>();
        try (var producer = producer()) {
            for (var line : input()) {
                sent.add(producer.send(record(topic, line, codec)));
            }
        }
        for (var outcome : sent) {
            outcome.get();
        }
    }

    static void consume(String topic, String group) {
        sun.misc.Signal.handle(new sun.misc.Signal("TERM"), signal -> stopping = true);
        try (var consumer = member(topic, group)) {
            while (!stopping) {
                consumer.poll(Duration.ofMillis(100)).forEach(Client::show);
            }
        }
    }

    static void read(String topic, String[] partitions) {
        config.putAll(Map.of("fetch.max.wait.ms", 10, "auto.offset.reset", "earliest"));
        try (var consumer = consumer()) {
            for (var partition : partitions) {
                consumer.assign(List.of(new TopicPartition(topic, Integer.parseInt(partition))));
                for (var ended = false; !ended; ) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        show(record);
                        ended = record.key().equals("end");
                    }
                }
            }
        }
    }

    static void transact(String topic, String name) throws Exception {
        config.putAll(Map.of("transactional.id", name, "enable.auto.commit", false, "max.poll.records", 1));
        try (var producer = producer(); var consumer = member(name, name)) {
            producer.initTransactions();
            for (var line : input()) {
                switch (line) {
                    case "begin" -> producer.beginTransaction();
                    case "commit" -> producer.commitTransaction();
                    case "abort" -> producer.abortTransaction();
                    case "offset" -> producer.sendOffsetsToTransaction(
                        consumer.poll(Duration.ofMinutes(4)).nextOffsets(), consumer.groupMetadata());
                    default -> producer.send(record(topic, line, "none")).get();
                }
                System.out.println(line);
            }
        }
    }

    static void show(ConsumerRecord<String, String> record) {
        System.out.printf("%d %s:%s codec=%s%n", record.partition(), record.key(),
            record.value() == null ? "NULL" : record.value(), new String(record.headers().lastHeader("codec").value()));
    }

    static void attempt(String topic, String feature) throws Exception {
        config.put("group.id", topic);
        switch (feature) {
            case "transactions" -> {
                config.put("transactional.id", topic);
                try (var producer = producer()) {
                    producer.initTransactions();
                }
            }
            case "acls" -> {
                try (var admin = Admin.create(config)) {
                    admin.describeAcls(AclBindingFilter.ANY).values().get();
                }
            }
            case "share-groups" -> {
                try (var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
                    consumer.subscribe(List.of(topic));
                    for (int i = 0; i < 300; i++) { // it reports an error only when a poll begins
                        consumer.poll(Duration.ofMillis(100));
                    }
                }
            }
            default -> throw new IllegalArgumentException(feature);
        }
    }
}
