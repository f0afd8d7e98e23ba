// Puts cases to Cedar's own implementation, in the format that driver.c describes.
// NODE_PATH says where the package is.
'use strict';
const cedar = require('@cedar-policy/cedar-wasm/nodejs');
const readline = require('readline');

const told = (errors) => errors.map((e) => e.message).join('\n');
const numbers = (ids) => ids.map((id) => Number(id.slice('policy'.length))).sort((a, b) => a - b);
const refusal = (errors) =>
    ({ loads : false, valid : false, warnings : 0, messages : told(errors) });

// The rules that parse are validated together, because reading the schema is the slow part.
function judge(schema, rules) {
    const parses = rules.map((text) => cedar.checkParsePolicySet({ staticPolicies : text }));
    const parsed = [...rules.entries() ].filter(([ i ]) => parses[i].type === 'success');
    const got = cedar.validate({
        schema,
        policies : { staticPolicies : Object.fromEntries(parsed) },
        validationSettings : { mode : 'strict' },
    });
    return parses.map((parse, i) => {
        if (got.type !== 'success' || parse.type !== 'success')
            return refusal(got.errors || parse.errors);
        const own = (list) => list.filter((e) => e.policyId === String(i)).map((e) => e.error);
        const errors = own(got.validationErrors);
        const warnings = own(got.validationWarnings).filter((w) => /impossible/.test(w.message));
        return {
            loads : true,
            valid : errors.length === 0,
            warnings : warnings.length,
            messages : told([...errors, ...warnings ]),
        };
    });
}

function decide({ schema, policies, entities, requests }) {
    for (const got of [cedar.preparseSchema('schema', schema),
                       cedar.preparsePolicySet('rules', { staticPolicies : policies })])
        if (got.type !== 'success')
            throw new Error(told(got.errors));
    return requests.map((request) => {
        const got = cedar.statefulIsAuthorized({
            ...request,
            entities,
            preparsedSchemaName : 'schema',
            preparsedPolicySetId : 'rules',
            validateRequest : false,
        });
        if (got.type !== 'success')
            return { refused : told(got.errors) };
        const { decision, diagnostics : { reason, errors } } = got.response;
        return {
            decision,
            reason : numbers(reason),
            errors : numbers(errors.map((e) => e.policyId))
        };
    });
}

function run(job) {
    if (job.requests)
        return decide(job);
    if (job.each)
        return judge(job.schema, job.each);
    const got = cedar.checkParseSchema(job.schema);
    return [ got.type === 'success' ? { loads : true, messages : '' } : refusal(got.errors) ];
}

readline.createInterface({ input : process.stdin })
    .on('line', (line) => { console.log(JSON.stringify(run(JSON.parse(line)))); });
