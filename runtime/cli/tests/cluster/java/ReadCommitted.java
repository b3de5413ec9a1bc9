import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints what a read_committed consumer gets from partition 0, from each of several offsets. */
public final class ReadCommitted {
    private ReadCommitted() {}

    /** Takes the brokers, the topic, and the offsets. */
    public static void main(String[] args) {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed", "fetch.max.wait.ms", 10);
        TopicPartition partition = new TopicPartition(args[1], 0);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            for (String start : List.of(args).subList(2, args.length)) {
                consumer.seek(partition, Long.parseLong(start));
                while (consumer.position(partition) < end) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        System.out.println(start + " " + record.offset() + " " + record.key() + " " + record.value());
                    }
                }
            }
        }
    }
}
