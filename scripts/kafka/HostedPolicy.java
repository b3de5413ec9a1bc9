import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses the topics that hosted services are reported to refuse. */
public final class HostedPolicy implements CreateTopicPolicy {
    private static final int LARGEST_MESSAGE = 8 << 20;

    @Override
    public void validate(RequestMetadata topic) {
        // The broker makes its own topics by the same way in.
        if (topic.topic().startsWith("__")) {
            return;
        }
        topic.configs().forEach((name, value) -> {
            boolean isTooLarge = name.equals("max.message.bytes") && Integer.parseInt(value) > LARGEST_MESSAGE;
            if (isTooLarge || name.startsWith("segment.") || name.equals("delete.retention.ms")) {
                throw new PolicyViolationException(name + "=" + value + " is not allowed");
            }
        });
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
