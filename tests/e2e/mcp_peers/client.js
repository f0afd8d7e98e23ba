// An agent built on the official SDK's clients, whose packages are found through $NODE_PATH.
// Each line of its input is a JSON array, of an order and its arguments. Each is answered by a
// line.
'use strict';
const { createHash, randomUUID } = require('crypto');
const { spawnSync } = require('child_process');
const { setTimeout : sleep } = require('timers/promises');

const INFO = {
    name : 'test-client',
    version : '1'
};
const ANSWERS = {
    'sampling/createMessage' : ({ params }) => ({
        model : 'scripted',
        role : 'assistant',
        content : { type : 'text', text : `An answer to ${params.messages[0].content.text}` },
    }),
    'roots/list' : () => ({ roots : [ { uri : 'file:///some/root', name : 'a root' } ] }),
    'elicitation/create' : () => ({ action : 'accept', content : { name : 'Ada' } }),
};

function sdkWithSessions(capabilities) {
    const part = path => require(`@modelcontextprotocol/sdk/${path}.js`);
    const types = part('types');
    const client = new (part('client/index').Client)(INFO, { capabilities });
    const schemas = [
        types.CreateMessageRequestSchema, types.ListRootsRequestSchema, types.ElicitRequestSchema
    ];
    for (const schema of capabilities.roots ? schemas : [])
        client.setRequestHandler(schema, ANSWERS[schema.shape.method.value]);
    return {
        client,
        call : (params, options) => client.callTool(params, undefined, options),
        ...part('client/stdio'),
        ...part('client/streamableHttp'),
    };
}

function statelessSdk(capabilities) {
    const sdk = require('@modelcontextprotocol/client');
    const versionNegotiation = { mode : { pin : '2026-07-28' } };
    const client = new sdk.Client(INFO, { capabilities, versionNegotiation });
    for (const method in capabilities.roots ? ANSWERS : {})
        client.setRequestHandler(method, ANSWERS[method]);
    return {
        client,
        call : (params, options) => client.callTool(params, options),
        ...sdk,
        ...require('@modelcontextprotocol/client/stdio'),
    };
}

const links = [];

// `where` is a command or a URL. With `helpful`, the client answers the server's requests.
async function connect(where, { stateless, helpful }) {
    const capabilities = helpful ? { sampling : {}, roots : {}, elicitation : {} } : {};
    const sdk = (stateless ? statelessSdk : sdkWithSessions)(capabilities);
    const link = { client : sdk.client, stateless, heard : [], exchanges : new Set() };
    link.call = (name, input, options) => sdk.call({ name, arguments : input }, options);
    const noting = async (url, request) => {
        const reply = await fetch(url, request);
        link.exchanges.add(
            `${request.method} ${reply.status} ${reply.headers.get('content-type')}`);
        return reply;
    };
    const requestInit = { headers : { authorization : `Bearer ${process.env.TOKEN}` } };
    link.transport = Array.isArray(where)
                         ? new sdk.StdioClientTransport(
                               { command : where[0], args : where.slice(1), env : process.env })
                         : new sdk.StreamableHTTPClientTransport(new URL(where),
                                                                 { requestInit, fetch : noting });
    await link.client.connect(link.transport);
    // The SDK's own callback misses a last report of progress that arrives with the result.
    const deliver = link.transport.onmessage;
    link.transport.onmessage = (message, extra) => {
        link.heard.push(message);
        deliver(message, extra);
    };
    return links.push(link) - 1;
}

async function until(condition) {
    while (!await condition())
        await sleep(10);
}

const heard = (link, method) => link.heard.filter(message => message.method === method);
const textOf = result => result.content[0].text;

async function cancellation(link, streams) {
    const key = randomUUID(), control = new AbortController();
    const state = async () => JSON.parse(textOf(await link.call('state', { key })));
    let progressed = !streams;
    const options = { signal : control.signal, onprogress : () => progressed = true };
    const ending = link.call('wait', { key }, options).catch(error => error.message);
    await until(async () => progressed && await state() === 'waiting');
    control.abort('no longer wanted');
    await until(async () => await state() === 'cancelled');
    return ending;
}

async function largeResult(link) {
    const echoed = textOf(await link.call('echo', { message : '0123456789'.repeat(1e6) }));
    return { bytes : echoed.length, digest : createHash('sha256').update(echoed).digest('hex') };
}

async function everythingOnly(link, streams) {
    const { client, call } = link, seen = {};
    if (link.transport.sessionId)
        await until(() => link.exchanges.has('GET 200 text/event-stream'));
    seen.image = await call('get-tiny-image', {});
    seen.structured = await call('get-structured-content', { location : 'Chicago' });
    seen.fraction = await call('get-sum', { a : 0.25, b : 1e21 });
    seen.misuse = await call('get-sum', { a : 'one' });
    seen.templates = await client.listResourceTemplates();
    seen.completion = await client.complete({
        ref : { type : 'ref/prompt', name : 'completable-prompt' },
        argument : { name : 'department', value : 'E' },
    });
    seen.roots = await call('get-roots-list', {});
    seen.ping = await client.ping();

    await client.subscribeResource({ uri : 'demo://resource/dynamic/text/1' });
    await call('toggle-subscriber-updates', {});
    await until(() => heard(link, 'notifications/resources/updated').length);
    await call('toggle-subscriber-updates', {});
    seen.update = heard(link, 'notifications/resources/updated')[0];
    if (!streams)
        return seen;

    seen.sampling = await call('trigger-sampling-request', { prompt : 'a riddle' });
    seen.elicitation = await call('trigger-elicitation-request', {});
    seen.long = await call('trigger-long-running-operation', { duration : 0.03, steps : 3 },
                           { onprogress() {} });
    seen.progress = heard(link, 'notifications/progress').map(({ params }) => params.progress);
    return seen;
}

async function statelessOnly({ client, call }) {
    const subscription = await client.listen({ toolsListChanged : true });
    const seen = { encoded : await call('café', {}), consulted : await call('consult', {}) };
    await subscription.close();
    return {...seen, subscribed : subscription.honoredFilter };
}

// Uses each feature of the protocol. A reply that is plain JSON has no room for what `streams`.
async function tour(link, streams) {
    const { client } = link;
    const seen = { server : client.getServerVersion(), offers : client.getServerCapabilities() };
    seen.tools = await client.listTools();
    seen.echo = await link.call('echo', { message : 'é \u2028 😀 \0 \r\n "\\' });
    seen.prompts = await client.listPrompts();
    seen.prompt = await client.getPrompt({ name : 'simple-prompt' });
    seen.resources = await client.listResources();
    seen.resource = await client.readResource({ uri : seen.resources.resources[0].uri });
    seen.missing =
        await client.readResource({ uri : 'demo://missing' }).catch(error => error.message);
    Object.assign(seen, await (link.stateless ? statelessOnly : everythingOnly)(link, streams));
    seen.large = await largeResult(link);
    seen.cancellation = await cancellation(link, streams);
    seen.session = Boolean(link.transport.sessionId);
    if (seen.session)
        await link.transport.terminateSession();
    seen.exchanges = [...link.exchanges ].sort();
    await client.close();
    return seen;
}

const ORDERS = {
    connect,
    tour : (link, streams) => tour(links[link], streams),
    tools : async link => (await links[link].client.listTools()).tools.map(tool => tool.name),
    call : (link, name, input) => links[link].call(name, input),
    run(script) {
        const { status, stdout, stderr } =
            spawnSync('bash', [ '-c', script ], { encoding : 'utf8' });
        return { status, stdout, stderr };
    },
};

async function main() {
    for await (const line of require('readline').createInterface({ input : process.stdin })) {
        const [order, ...rest] = JSON.parse(line);
        try {
            console.log(JSON.stringify({ result : await ORDERS[order](...rest) }));
        } catch (error) {
            console.log(JSON.stringify({ error : { code : error.code, message : error.message } }));
        }
    }
    await Promise.all(links.map(link => link.client.close()));
    process.exit();
}

main();
