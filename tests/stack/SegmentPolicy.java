import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a new topic whose segments are under 50 MiB, as Confluent Cloud does. */
public class SegmentPolicy implements CreateTopicPolicy {
    private static final long LEAST_BYTES = 50L << 20;

    @Override
    public void validate(RequestMetadata request) {
        String bytes = request.configs().get("segment.bytes");
        if (bytes != null && Long.parseLong(bytes) < LEAST_BYTES) {
            throw new PolicyViolationException("segment.bytes must be at least " + LEAST_BYTES);
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
