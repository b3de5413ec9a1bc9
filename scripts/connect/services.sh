# shellcheck shell=bash disable=SC2154
# Sourced by scripts/services: a schema registry, and Kafka Connect with Debezium.

# assembled NAME MAVEN_ARGUMENT...: prints the folder of what Maven makes of scripts/NAME.
assembled() {
    local project=$root/scripts/$1 folder partial
    folder=$root/target/$1-$(cksum <"$project/pom.xml" | cut -d' ' -f1)
    if [[ ! -d $folder ]]; then
        echo "Fetching the $1 service with Maven" >&2
        partial=$folder.$BASHPID
        mkdir -p "$root/target"
        cp -R "$project" "$partial"
        mvn --batch-mode --quiet --file "$partial/pom.xml" "${@:2}" >&2 || return
        if [[ -d $folder ]]; then rm -rf "$partial"; else mv "$partial" "$folder"; fi
    fi
    echo "$folder/target"
}

small_java=(java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true)

# announce VARIABLE VALUE: prints it, and keeps it for a later "up".
announce() { printf 'export %s=%q\n' "$1" "$2" | tee -a "$dir/env"; }

# is_announced NAME: prints the variables of that service again, if it is running.
is_announced() {
    [[ -f $dir/env ]] || fail "$dir has no services; start them with \"up\""
    running_id "$1.pid" >/dev/null && grep -i "^export BROOKLET_TEST_$1" "$dir/env"
}

start_registry() {
    is_announced registry && return
    local jars
    jars=$(assembled registry package)
    choose_port registry_port BROOKLET_REGISTRY_PORT
    launch registry "${small_java[@]}" "-Dbrooklet.services=$dir/" \
        "-Dquarkus.http.port=$registry_port" -Dquarkus.log.level=WARN \
        -jar "$jars/registry-0-runner.jar"
    wait_for_port registry "$registry_port"
    announce BROOKLET_TEST_REGISTRY "http://127.0.0.1:$registry_port/apis/ccompat/v6"
}

start_connect() {
    is_announced connect && return
    local jars
    jars=$(assembled connect dependency:copy-dependencies)/dependency
    choose_port connect_port BROOKLET_CONNECT_PORT
    # shellcheck source=/dev/null
    source "$dir/env"
    cat >"$dir/connect.properties" <<END
bootstrap.servers=$BROOKLET_TEST_BROKERS
listeners=http://127.0.0.1:$connect_port
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
offset.storage.file.filename=$dir/connect.offsets
offset.flush.interval.ms=1000
plugin.discovery=service_load
END
    launch connect "${small_java[@]}" -cp "$jars/*" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
        org.apache.kafka.connect.cli.ConnectStandalone "$dir/connect.properties"
    wait_for_port connect "$connect_port"
    # The port opens before the routes are there.
    curl --silent --fail --output /dev/null --retry 120 --retry-delay 1 --retry-all-errors \
        "http://127.0.0.1:$connect_port/health" || give_up connect
    announce BROOKLET_TEST_CONNECT "http://127.0.0.1:$connect_port"
    announce BROOKLET_TEST_CONNECT_LIBS "$jars"
}
