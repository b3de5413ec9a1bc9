import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.kstream.SessionWindowedDeserializer;
import org.apache.kafka.streams.kstream.TimeWindowedDeserializer;
import org.apache.kafka.streams.kstream.Windowed;

/** Prints the key, start and end of each record in partition 0, as Kafka Streams reads them. */
public final class ReadWindowedKeys {
    private ReadWindowedKeys() {}

    /** Takes the brokers, the topic, and "session" or a time window's size in milliseconds. */
    public static void main(String[] args) {
        Deserializer<Windowed<String>> keys =
                args[2].equals("session")
                        ? new SessionWindowedDeserializer<>(new StringDeserializer())
                        : new TimeWindowedDeserializer<>(
                                new StringDeserializer(), Long.valueOf(args[2]));
        Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "isolation.level", "read_committed");
        TopicPartition partition = new TopicPartition(args[1], 0);
        try (var consumer = new KafkaConsumer<>(settings, keys, new StringDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < end) {
                for (ConsumerRecord<Windowed<String>, String> record :
                        consumer.poll(Duration.ofMillis(100))) {
                    Windowed<String> key = record.key();
                    System.out.println(
                            key.key() + " " + key.window().start() + " " + key.window().end());
                }
            }
        }
    }
}
