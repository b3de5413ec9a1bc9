# shellcheck shell=bash
# Sourced by the other scripts. Each `need_*` function installs what is missing: with apt where
# there is one, and elsewhere it stops with a list of what to install.

have() { command -v "$1" >/dev/null 2>&1; }

# install_packages PACKAGE...: Debian's names. Does nothing if there are none.
install_packages() {
    (($#)) || return 0
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    if ! have apt-get || { ((EUID != 0)) && ! have sudo; }; then
        echo "Install these (the names are Debian's), then run this again:" >&2
        printf '  %s\n' "$@" >&2
        exit 1
    fi
    echo "Installing $*" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" >&2
}

# need_commands COMMAND=PACKAGE...
need_commands() {
    local pair missing=()
    for pair; do
        have "${pair%=*}" || missing+=("${pair#*=}")
    done
    install_packages ${missing[@]+"${missing[@]}"}
}

# What `cargo build` needs: librdkafka is compiled from C, and the stock modules to WebAssembly.
need_build_tools() {
    need_commands cc=build-essential c++=build-essential make=build-essential pkg-config=pkg-config
    local missing=()
    pkg-config --exists openssl || missing+=(libssl-dev)
    pkg-config --exists zlib || missing+=(zlib1g-dev)
    install_packages ${missing[@]+"${missing[@]}"}

    have cargo || PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
    if ! have cargo; then
        echo "Install Rust from https://rustup.rs, then run this again." >&2
        exit 1
    fi
    if [[ ! -d $(rustc --print target-libdir --target wasm32-wasip2) ]]; then
        if ! have rustup; then
            echo "Install Rust's wasm32-wasip2 target, then run this again." >&2
            exit 1
        fi
        rustup target add wasm32-wasip2 >&2
    fi
}

# Prints the folder of Postgres's server programs, which Debian keeps off the PATH.
postgres_folder() {
    local initdb newest=
    for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb)"; do
        [[ -x $initdb ]] && newest=$initdb
    done
    [[ -n $newest ]] && dirname "$newest"
}

java_version() {
    javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p'
}

# What Apache Kafka and Postgres need.
need_services() {
    local missing=() java
    java=$(java_version) || true
    if ((${java:-0} < 17)); then
        # Newer systems no longer carry 17, and their default is later than it.
        if apt-cache show default-jdk-headless 2>/dev/null | grep -Eq '^Version: 2:1\.[2-9][0-9]'; then
            missing+=(default-jdk-headless)
        else
            missing+=(openjdk-17-jdk-headless)
        fi
    fi
    have mvn || missing+=(maven)
    have ps || missing+=(procps)
    postgres_folder >/dev/null || missing+=(postgresql)
    install_packages ${missing[@]+"${missing[@]}"}
}

need_test_tools() {
    need_build_tools
    need_services
    need_commands kcat=kcat curl=curl jq=jq psql=postgresql-client sqlite3=sqlite3 \
        chromium=chromium chromedriver=chromium-driver openssl=openssl socat=socat
    need_promtool
    python3 -c 'import ensurepip, tomllib' 2>/dev/null || install_packages python3 python3-venv
    # Confluent's own serializers. The tests run them by their path, and need no other python3.
    (need_python_tools confluent 'confluent-kafka[avro,protobuf,json,schemaregistry]==2.16.*' \
        grpcio-tools)
    need_duckdb
}

need_duckdb() {
    (need_python_tools duckdb 'duckdb==2.0.*' pytz)
}

# Debian 12 has promtool only in the package of the server, which installing would start.
need_promtool() {
    local folder=$PWD/target/tools/promtool
    PATH=$PATH:$folder/usr/bin
    have promtool && return
    have apt-get || install_packages prometheus
    mkdir -p "$folder"
    (
        cd "$folder" || exit
        apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
        dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb
    ) >&2
}

# need_python_tools NAME REQUIREMENT...: puts programs from PyPI on the PATH.
need_python_tools() {
    local folder=$PWD/target/tools/$1
    shift
    if [[ $(cat "$folder/installed" 2>/dev/null) != "$*" ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
        python3 -m venv --clear "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
        echo "$*" >"$folder/installed"
    fi
    PATH=$folder/bin:$PATH
}
