// Times cedar-wasm for bench/decisions.py: for each line of standard input, one round of decisions
// against the pre-parsed policies in argv[2], in nanoseconds for each.
'use strict';
const cedar = require('@cedar-policy/cedar-wasm/nodejs');
const fs = require('fs');

const STEPS = 300;
const staticPolicies = fs.readFileSync(process.argv[2], 'utf8');
if (cedar.preparsePolicySet('rules', { staticPolicies }).type !== 'success')
    throw new Error('the policies did not parse');

function decide(step) {
    const answer = cedar.statefulIsAuthorized({
        principal : { type : 'Box::Agent', id : 'self' },
        action : { type : 'Box::Action', id : 'fs:read' },
        resource : { type : 'Box::Resource', id : 'unused' },
        context : { input : { path : `~/project/src/${String(step).padStart(9, '0')}.c` } },
        preparsedPolicySetId : 'rules',
        entities : [],
    });
    if (answer.response.decision !== 'allow' || answer.response.diagnostics.errors.length)
        throw new Error('the policies must allow');
}

require('readline').createInterface({ input : process.stdin }).on('line', () => {
    const start = process.hrtime.bigint();
    for (let step = 0; step < STEPS; step++)
        decide(step);
    console.log(Number(process.hrtime.bigint() - start) / STEPS);
});
