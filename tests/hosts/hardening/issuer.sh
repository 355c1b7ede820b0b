# shellcheck shell=bash
# Starts an OpenID Connect issuer on the jump host, and leaves its certificate and a token in `issuer/`.
url=https://10.77.0.1:5556
mkdir -p issuer/.well-known
cd issuer || exit
openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=issuer -addext subjectAltName=IP:10.77.0.1 2>/dev/null

encode() { basenc --base64url -w 0 | tr -d =; }
modulus=$(openssl rsa -in key.pem -noout -modulus | cut -d= -f2 | basenc --base16 -d | encode)
jq -n --arg url $url '{issuer: $url, jwks_uri: "\($url)/keys"}' >.well-known/openid-configuration
jq -n --arg n "$modulus" '{keys: [{kty: "RSA", alg: "RS256", use: "sig", e: "AQAB", n: $n}]}' >keys

claims=$(jq -cn --arg url $url '{iss: $url, aud: "cluster", sub: "1234", teams: ["ops"], exp: (now + 7200 | floor)}')
signed=$(printf '{"alg":"RS256"}' | encode).$(encode <<<"$claims")
printf %s "$signed.$(printf %s "$signed" | openssl dgst -sha256 -sign key.pem | encode)" >token

setsid openssl s_server -quiet -WWW -accept 10.77.0.1:5556 -cert ca.pem -key key.pem </dev/null >/dev/null 2>&1 &
curl -fs --retry 20 --retry-connrefused --retry-delay 1 --cacert ca.pem $url/keys
