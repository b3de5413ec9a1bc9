# shellcheck shell=bash disable=SC2154
# The part of scripts/services that runs Apache Kafka: one broker, or three and a controller.

# The quick compiler alone, and a small heap, let four of these fit beside the nodes.
small=(-Xmx400m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC)

# broker_settings NAME PORT REPLICAS
broker_settings() {
    cat <<END
listeners=PLAINTEXT://127.0.0.1:$2
advertised.listeners=PLAINTEXT://127.0.0.1:$2
log.dirs=$dir/$1
auto.create.topics.enable=false
offsets.topic.replication.factor=$3
transaction.state.log.replication.factor=$3
transaction.state.log.min.isr=$(($3 / 2 + 1))
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
# For quick starts, hand-overs and compactions.
offsets.topic.num.partitions=$(($3 + 1))
transaction.state.log.num.partitions=$(($3 + 1))
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=16777216
END
}

# kraft_settings ROLES ID CONTROLLER_ID CONTROLLER_HOST
kraft_settings() {
    printf '%s\n' "process.roles=$1" "node.id=$2" "controller.quorum.voters=$3@$4:$controller_port" \
        controller.listener.names=CONTROLLER
}

# format_storage NAME [FLAG...]
format_storage() {
    "${java[@]}" "${small[@]}" kafka.tools.StorageTool format --cluster-id YnJvb2tsZXQtc2VydmljZQ \
        --config "$dir/$1.properties" "${@:2}" </dev/null >>"$dir/$1.log" 2>&1 || give_up "$1"
}

start_kafka() {
    addresses=127.0.0.1:$kafka_port
    case $brokers/$version in
    1/2.*) start_with_zookeeper ;;
    1/*) start_alone ;;
    3/4.*) start_three ;;
    *) fail "it runs one broker, or three of Kafka 4" ;;
    esac
}

start_alone() {
    local format_flags=()
    # Of two lines with one name, the later counts.
    {
        broker_settings kafka "$kafka_port" 1
        kraft_settings broker,controller 1 1 127.0.0.1
        echo "listeners=PLAINTEXT://$addresses,CONTROLLER://127.0.0.1:$controller_port"
    } >"$dir/kafka.properties"
    hook adjust_kafka </dev/null >"$dir/kafka.log" 2>&1 || give_up kafka
    format_storage kafka ${format_flags[@]+"${format_flags[@]}"}
    launch kafka "${java[@]}" kafka.Kafka "$dir/kafka.properties"
}

start_with_zookeeper() {
    printf '%s\n' "dataDir=$dir/zookeeper" "clientPort=$controller_port" clientPortAddress=127.0.0.1 \
        admin.enableServer=false >"$dir/zookeeper.properties"
    launch zookeeper "${java[@]}" "${small[@]}" org.apache.zookeeper.server.ZooKeeperServerMain \
        "$dir/zookeeper.properties"
    wait_for_port zookeeper "$controller_port"
    {
        broker_settings kafka "$kafka_port" 1
        echo "zookeeper.connect=127.0.0.1:$controller_port"
    } >"$dir/kafka.properties"
    launch kafka "${java[@]}" kafka.Kafka "$dir/kafka.properties"
}

# Each broker reaches the controller through a relay of its own, which "cut" suspends. The
# controller tells brokers its address, so that is a name, which each resolves to its relay.
start_three() {
    local number broker_port
    need_commands socat=socat kcat=kcat jq=jq
    {
        kraft_settings controller 9 9 controller
        printf '%s\n' "listeners=CONTROLLER://127.0.0.1:$controller_port" "log.dirs=$dir/controller" \
            "advertised.listeners=CONTROLLER://controller:$controller_port" leader.imbalance.check.interval.seconds=15
    } >"$dir/controller.properties"
    echo "127.0.0.1 controller" >"$dir/controller.hosts"
    format_storage controller
    run_server controller
    for number in 1 2 3; do
        broker_port=$kafka_port
        if ((number > 1)); then
            broker_port=free
            choose_port broker_port ""
            addresses+=,127.0.0.1:$broker_port
        fi
        echo "127.0.0.1$number controller" >"$dir/broker-$number.hosts"
        launch "relay-$number" socat -lf "$dir/relay-$number.log" \
            "TCP-LISTEN:$controller_port,bind=127.0.0.1$number,fork,reuseaddr,nodelay" \
            "TCP:127.0.0.1:$controller_port,nodelay"
        {
            broker_settings "broker-$number" "$broker_port" 3
            kraft_settings broker "$number" 9 controller
        } >"$dir/broker-$number.properties"
        format_storage "broker-$number"
        run_server "broker-$number"
    done
    compile Reassign.java
}

start_alone_again() {
    require_halted kafka.pid
    launch kafka "${java[@]}" kafka.Kafka "$dir/kafka.properties"
    wait_for_port kafka "$(port_of kafka)"
}

run_server() {
    launch "$1" "${java[@]}" "${small[@]}" "-Djdk.net.hosts.file=$dir/$1.hosts" \
        kafka.Kafka "$dir/$1.properties"
}

port_of() { sed -n 's/^advertised.listeners=.*://p' "$dir/$1.properties"; }

wait_for_kafka() {
    local number
    if ((brokers == 1)); then
        wait_for_port kafka "$kafka_port"
    else
        for number in 1 2 3; do wait_for_port "broker-$number" "$(port_of "broker-$number")"; done
    fi
}

# Until every replica is in sync again, as the broker after number $1 sees it.
wait_in_sync() {
    local deadline=$((SECONDS + 240)) port
    port=$(port_of "broker-$(($1 % 3 + 1))")
    until kcat -L -J -b "127.0.0.1:$port" 2>/dev/null | jq -e '(.brokers | length) == 3 and
        all(.topics[].partitions[]; (.isrs | length) == (.replicas | length))' >/dev/null; do
        ((SECONDS < deadline)) || fail "broker $1 has not caught up"
        sleep 0.5
    done
}

# signal_group NAME SIGNAL: reaches a relay's child for each connection too.
signal_group() {
    local id
    id=$(running_id "$1.pid") && kill "-$2" -- "-$id"
}

# act_on_broker COMMAND NAME
act_on_broker() {
    local number=${2#broker-}
    [[ -f $dir/$2.properties ]] || fail "$dir has no $2; start with BROOKLET_KAFKA_BROKERS=3"
    case $1 in
    stop) halt "$2.pid" TERM ;;
    kill) halt "$2.pid" KILL ;;
    start) require_halted "$2.pid" && run_server "$2" && wait_for_port "$2" "$(port_of "$2")" ;;
    freeze) signal_group "$2" STOP ;;
    thaw) signal_group "$2" CONT ;;
    cut) signal_group "relay-$number" STOP ;;
    mend) signal_group "relay-$number" CONT ;;
    reassign) "${java[@]}" "${small[@]}" Reassign "127.0.0.1:$(port_of "$2")" "$number" ;;
    *) fail "there is no command \"$1\"" ;;
    esac || fail "cannot $1 $2"
    [[ ! $1 =~ ^(start|thaw|mend)$ ]] || wait_in_sync "$number"
}

stop_kafka() {
    local name
    for name in kafka zookeeper controller {broker,relay}-{1,2,3}; do
        signal_group "$name" KILL || continue
        while running_id "$name.pid" >/dev/null; do sleep 0.1; done
    done
}
