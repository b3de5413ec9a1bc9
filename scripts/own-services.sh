# shellcheck shell=bash
# Sourced from the top of the checkout. Starts Apache Kafka and Postgres on free ports, exports
# their addresses, and stops them when the script that sourced it ends.

services_dir=$(mktemp -d "${TMPDIR:-/tmp}/brooklet-services.XXXXXX")
trap 'BROOKLET_SERVICES_DIR=$services_dir scripts/services down; rm -rf "$services_dir"' EXIT
services_addresses=$(
    BROOKLET_SERVICES_DIR=$services_dir BROOKLET_KAFKA_PORT=free BROOKLET_CONTROLLER_PORT=free \
        BROOKLET_POSTGRES_PORT=free scripts/services up
)
eval "$services_addresses"
