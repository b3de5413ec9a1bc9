import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;

/** Limits how many bytes a second one client may write. */
public final class SetQuota {
    private SetQuota() {}

    /** Takes the brokers, the client's id and the rate. */
    public static void main(String[] args) throws ExecutionException, InterruptedException {
        var client = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, args[1]));
        var rate = new ClientQuotaAlteration.Op("producer_byte_rate", Double.valueOf(args[2]));
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            admin.alterClientQuotas(List.of(new ClientQuotaAlteration(client, List.of(rate)))).all().get();
        }
    }
}
