#!/bin/sh
# Makes a private certificate authority, and one certificate for every member of a cluster.
# Usage: sh cluster/certificates.sh DIR
set -eu
folder=${1:?usage: certificates.sh DIR}
umask 077
mkdir -p "$folder"
cd "$folder"
if [ -e ca.pem ] || [ -e cert.pem ] || [ -e key.pem ]; then
    echo "$folder already holds certificates. Choose another folder." >&2
    exit 1
fi

issue() {
    openssl req -x509 -days 365 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"
}
issue -subj "/CN=daskeval authority" -keyout ca-key.pem -out ca.pem \
    -addext "keyUsage=critical,keyCertSign"
issue -subj "/CN=daskeval member" -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
    -addext "basicConstraints=critical,CA:FALSE" -addext "extendedKeyUsage=serverAuth,clientAuth"
# Without this key, nobody can admit another member.
rm ca-key.pem
