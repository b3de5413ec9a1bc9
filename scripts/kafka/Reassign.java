import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.UnknownTopicOrPartitionException;

/** {@code Reassign ADDRESS BROKER}: moves a broker's replicas away, and then back as the first. */
public final class Reassign {
    private static final int MOST_POLLS = 600;

    private Reassign() {}

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        int broker = Integer.parseInt(args[1]);
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var names = admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
            Map<TopicPartition, Optional<NewPartitionReassignment>> away = new HashMap<>();
            Map<TopicPartition, Optional<NewPartitionReassignment>> back = new HashMap<>();
            for (var topic : unlessDeleted(admin.describeTopics(names).topicNameValues().values())) {
                for (var info : topic.partitions()) {
                    List<Integer> ids = new ArrayList<>(info.replicas().stream().map(Node::id).toList());
                    if (ids.size() == 3 && ids.remove(Integer.valueOf(broker))) {
                        var partition = new TopicPartition(topic.name(), info.partition());
                        away.put(partition, Optional.of(new NewPartitionReassignment(ids)));
                        ids.add(0, broker);
                        back.put(partition, Optional.of(new NewPartitionReassignment(ids)));
                    }
                }
            }
            for (var move : List.of(away, back)) {
                unlessDeleted(admin.alterPartitionReassignments(move).values().values());
                for (int polls = 0; !admin.listPartitionReassignments().reassignments().get().isEmpty(); polls++) {
                    if (polls == MOST_POLLS) {
                        throw new IllegalStateException("the replicas have not moved");
                    }
                    Thread.sleep(300);
                }
            }
            admin.electLeaders(ElectionType.PREFERRED, null).partitions().get();
        }
    }

    /** A pipeline that has moved its state deletes its earlier topics, at any moment. */
    private static <T> List<T> unlessDeleted(Collection<KafkaFuture<T>> answers)
            throws ExecutionException, InterruptedException {
        List<T> values = new ArrayList<>();
        for (var answer : answers) {
            try {
                values.add(answer.get());
            } catch (ExecutionException error) {
                if (!(error.getCause() instanceof UnknownTopicOrPartitionException)) {
                    throw error;
                }
            }
        }
        return values;
    }
}
