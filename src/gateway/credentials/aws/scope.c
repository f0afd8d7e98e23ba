#include "gateway/credentials/aws/scope.h"

#include <ctype.h>

static const char *const suffixes[] = { ".amazonaws.com", ".amazonaws.com.cn", ".api.aws" };

/* Hosts that sign under another name. One with a hyphen needs no row if its clients sign. */
static const struct {
    const char *label, *service;
} aliases[] = {
    { "appconfigdata", "appconfig" },
    { "appstream2", "appstream" },
    { "backupstorage", "backup-storage" },
    { "bedrock-agent", "bedrock" },
    { "bedrock-agent-runtime", "bedrock" },
    { "bedrock-runtime", "bedrock" },
    { "cloudhsmv2", "cloudhsm" },
    { "cloudsearchdomain", "cloudsearch" },
    { "email", "ses" },
    { "forecastquery", "forecast" },
    { "ivsrealtime", "ivs" },
    { "oidc", "sso-oauth" },
    { "pinpoint", "mobiletargeting" },
    { "queue", "sqs" },
};

struct names {
    struct slice region, service; /* Empty where unknown. */
};

bool aws_is_scope_name(struct slice name) {
    for (size_t i = 0; i < name.len; i++)
        if (!isalnum((unsigned char)name.ptr[i]) && !slice_has(SLICE("-_"), name.ptr[i]))
            return false;
    return name.len > 0 && name.len <= SIGV4_NAME_MAX;
}

/* As us-east-1 and us-gov-west-1 are. */
static bool is_region(struct slice label) {
    struct slice part;
    size_t words = 0;
    uint64_t number;
    for (; slice_cut(&label, '-', &part); words++)
        if (words == 0 && (part.len < 2 || !isalpha((unsigned char)part.ptr[1])))
            return false;
    return words >= 2 && slice_to_u64(label, UINT8_MAX, &number);
}

static bool drop_suffix(struct slice *text, const char *suffix) {
    bool found = slice_ends(*text, slice_of(suffix));
    text->len -= found ? strlen(suffix) : 0;
    return found;
}

static struct slice take_last_label(struct slice *host) {
    const char *dot = memrchr(host->ptr, '.', host->len);
    size_t start = dot ? (size_t)(dot - host->ptr) + 1 : 0;
    struct slice label = { host->ptr + start, host->len - start };
    host->len = dot ? start - 1 : 0;
    return label;
}

/* `alone` is whether the label is the host's first. */
static void read_service(struct slice label, bool alone, struct names *sure, struct names *likely) {
    drop_suffix(&label, "-fips");
    for (size_t i = 0; alone && i < COUNT(aliases); i++)
        if (slice_is(label, aliases[i].label)) {
            sure->service = slice_of(aliases[i].service);
            return;
        }
    if (slice_is(label, "s3") || slice_is(label, "execute-api") ||
        (alone && !slice_has(label, '-')))
        sure->service = label;
    else if (alone && sure->region.len)
        likely->service = label;
}

static bool drop_aws_suffix(struct slice *host) {
    size_t i = 0;
    while (i < COUNT(suffixes) && !drop_suffix(host, suffixes[i]))
        i++;
    return i < COUNT(suffixes);
}

bool aws_is_own_host(const char *host) {
    struct slice name = slice_of(host);
    return drop_aws_suffix(&name);
}

/* `likely` is for a client that does not say. */
static void read_host(struct slice host, struct names *sure, struct names *likely) {
    bool in_china = slice_ends(host, SLICE(".cn"));
    if (!drop_aws_suffix(&host))
        return;
    struct slice label = take_last_label(&host);
    if (is_region(label) && host.len) {
        sure->region = label;
        drop_suffix(&host, ".dualstack");
        label = take_last_label(&host);
    }
    read_service(label, host.len == 0, sure, likely);
    /* S3's global name serves buckets of every region, and China's global names have their own. */
    if (sure->service.len && !sure->region.len && !in_china)
        (slice_is(sure->service, "s3") ? likely : sure)->region = SLICE("us-east-1");
}

/* Authorization: AWS4-HMAC-SHA256 Credential=KEY/DATE/REGION/SERVICE/aws4_request, ... */
static struct names read_signature(const struct http_head *request) {
    struct slice rest, skipped;
    struct names claimed;
    if (http_field_count(request, "authorization", &rest) != 1 ||
        !slice_skip(&rest, SLICE(SIGV4_ALGORITHM " ")))
        return (struct names){ 0 };
    rest = http_trim(rest);
    bool valid = slice_skip(&rest, SLICE("Credential=")) && slice_cut(&rest, '/', &skipped) &&
                 slice_cut(&rest, '/', &skipped) && slice_cut(&rest, '/', &claimed.region) &&
                 slice_cut(&rest, '/', &claimed.service) &&
                 slice_starts(rest, SLICE("aws4_request"));
    return valid ? claimed : (struct names){ 0 };
}

static bool choose(struct slice sure, struct slice claimed, struct slice likely, char *out) {
    struct slice name = sure.len ? sure : claimed.len ? claimed : likely;
    if (!name.len || !aws_is_scope_name(name))
        return false;
    memcpy(out, name.ptr, name.len);
    out[name.len] = '\0';
    return true;
}

bool aws_scope_find(const char *host, const struct http_head *request, struct sigv4_scope *out) {
    struct names sure = { 0 }, likely = { 0 }, claimed = read_signature(request);
    read_host(slice_of(host), &sure, &likely);
    return choose(sure.region, claimed.region, likely.region, out->region) &&
           choose(sure.service, claimed.service, likely.service, out->service);
}
