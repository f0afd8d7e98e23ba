#include "policy/refusals.h"

const struct refusal_words refusals[REFUSALS] = {
    [REFUSAL_LOOPBACK] = { ACTION_NET_CONNECT, "address",
                           "is on the machine's loopback, which only a name in [gateway.hosts], "
                           "or host.box.internal, can reach" },
    [REFUSAL_LINK_LOCAL] = { ACTION_NET_CONNECT, "address",
                             "is a link-local or cloud metadata address, which is dialled only if "
                             "[gateway] sets allow_link_local = true" },
    [REFUSAL_NOT_UNICAST] = { ACTION_NET_CONNECT, "address",
                              "is an unspecified, multicast or broadcast address, which is never "
                              "dialled" },
    [REFUSAL_AUTHORITY] = { ACTION_HTTP_REQUEST, "authority",
                            "was asked for under another host or port than its connection's; the "
                            "CONNECT, the TLS server name and the Host header must agree" },
    [REFUSAL_PLACEHOLDER] = { ACTION_HTTP_REQUEST, "placeholder",
                              "is bound to a secret, and the request does not carry that secret's "
                              "placeholder where the secret goes; send it there, or set "
                              "secret.inject = \"always\"" },
    [REFUSAL_PLAINTEXT] = { ACTION_HTTP_REQUEST, "plaintext",
                            "is bound to a secret, which is sent only over TLS; use https" },
    [REFUSAL_COMPRESSED] = { ACTION_HTTP_REQUEST, "compressed-reply",
                             "is on a host that is bound to a secret, and sent a compressed reply, "
                             "which cannot be checked for that secret" },
    [REFUSAL_ORIGIN] = { ACTION_HTTP_REQUEST, "only",
                         "is bound to a secret that this program may not use; make the request "
                         "from one that the binding's `only` names" },
    [REFUSAL_UNSIGNABLE] = { ACTION_HTTP_REQUEST, "signing",
                             "is bound to AWS credentials, and the request cannot be signed; send "
                             "it with an AWS SDK or the AWS CLI, which name the service and the "
                             "region" },
    [REFUSAL_FIELD] = { ACTION_HTTP_REQUEST, "field",
                        "must carry a value that [gateway.fields] shows to the policy, and that "
                        "value is missing, repeated or of the wrong type; send it exactly once" },
    [REFUSAL_PROTOCOL] = { ACTION_NET_CONNECT, "protocol",
                           "was sent neither TLS nor HTTP; for another protocol, list the host and "
                           "port in `passthrough` under [gateway]" },
    [REFUSAL_FRAME] = { ACTION_MCP_CALL, "frame",
                        "was sent a message that is malformed, batched or too large; send each "
                        "JSON-RPC message as one object, with no key twice" },
};
