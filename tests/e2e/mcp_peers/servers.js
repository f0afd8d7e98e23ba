// Servers built on the official SDK, whose packages are found through $NODE_PATH.
//
//     servers.js everything | stateless     on stdio
//     servers.js https CERTIFICATE KEY      prints its port, and serves until its input ends
//
// Over HTTPS, /events and /json are server-everything with sessions, and /stateless speaks only
// 2026-07-28. A request must carry $TOKEN.
'use strict';
const fs = require('fs');
const { randomUUID } = require('crypto');

const text = value => ({ content : [ { type : 'text', text : JSON.stringify(value) } ] });
const fromPackage = path => import(`${process.env.NODE_PATH}/@modelcontextprotocol/${path}`);

const waits = new Map();

// `wait` reports progress once and ends only if it is cancelled. `state` says how that has gone.
function addWaiting(server, callOf) {
    const { z } = require('zod');
    const config = { inputSchema : z.object({ key : z.string() }) };
    server.registerTool('state', config, ({ key }) => text(waits.get(key) ?? 'unknown'));
    server.registerTool('wait', config, async ({ key }, context) => {
        const { signal, progressToken, notify } = callOf(context);
        const cancelled = new Promise(resolve => signal.addEventListener('abort', resolve));
        waits.set(key, 'waiting');
        await notify(
            { method : 'notifications/progress', params : { progressToken, progress : 0 } });
        await cancelled;
        waits.set(key, 'cancelled');
        return text('cancelled');
    });
}

async function everything() {
    const { server } = (await fromPackage('server-everything/dist/server/index.js')).createServer();
    addWaiting(server, extra => ({
                           signal : extra.signal,
                           progressToken : extra._meta.progressToken,
                           notify : extra.sendNotification,
                       }));
    return server;
}

const statelessCounts = {
    begun : 0,
    cancelled : 0
};

function stateless() {
    const { McpServer, inputRequired } = require('@modelcontextprotocol/server');
    const { z } = require('zod');
    const server = new McpServer({ name : 'stateless', version : '1' });
    const message = z.object({ message : z.string() });
    server.registerTool('echo', { inputSchema : message },
                        input =>
                            ({ content : [ { type : 'text', text : `Echo: ${input.message}` } ] }));
    console.warn = () => {}; // The SDK advises against the next name, at length.
    server.registerTool('café', {}, () => text('a name that a header must encode'));
    server.registerTool('consult', {}, ({ mcpReq }) => {
        if (mcpReq.inputResponses)
            return text(mcpReq.inputResponses);
        const messages = [ { role : 'user', content : { type : 'text', text : 'a riddle' } } ];
        const model = inputRequired.createMessage({ messages, maxTokens : 9 });
        return inputRequired({ inputRequests : { model, roots : inputRequired.listRoots() } });
    });
    server.registerPrompt(
        'simple-prompt', {},
        () => ({
            messages :
                [ { role : 'user', content : { type : 'text', text : 'A simple prompt.' } } ],
        }));
    server.registerResource('page', 'demo://page', {},
                            uri => ({ contents : [ { uri : uri.href, text : 'A page.' } ] }));
    addWaiting(server, ({ mcpReq }) => ({
                           signal : mcpReq.signal,
                           progressToken : mcpReq._meta.progressToken,
                           notify : mcpReq.notify,
                       }));
    return server;
}

const sessions = new Map();

async function withSession(request, response, body) {
    const id = request.headers['mcp-session-id'];
    let transport = sessions.get(id);
    if (id && !transport)
        return response.writeHead(404).end('no such session');
    if (!id) {
        const sdk = await fromPackage('sdk/dist/esm/server/streamableHttp.js');
        transport = new sdk.StreamableHTTPServerTransport({
            sessionIdGenerator : randomUUID,
            enableJsonResponse : request.url === '/json',
            onsessioninitialized : id => sessions.set(id, transport),
            onsessionclosed : id => sessions.delete(id),
        });
        await (await everything()).connect(transport);
    }
    await transport.handleRequest(request, response, body);
}

function serveHttps(certificate, key) {
    const { createMcpHandler } = require('@modelcontextprotocol/server');
    const { toNodeHandler } = require('@modelcontextprotocol/node');
    const withoutSession = toNodeHandler(createMcpHandler(stateless, { legacy : 'reject' }));
    const options = { cert : fs.readFileSync(certificate), key : fs.readFileSync(key) };
    const server = require('https').createServer(options, async (request, response) => {
        const body = Buffer.concat(await request.toArray());
        if (request.headers.authorization !== `Bearer ${process.env.TOKEN}`)
            return response.writeHead(401).end('wrong token');
        const serve = request.url === '/stateless' ? withoutSession : withSession;
        await serve(request, response, body.length ? JSON.parse(body) : undefined);
    });
    server.keepAliveTimeout = 0;
    server.listen(0, '127.0.0.1', () => console.log(server.address().port));
}

const MODES = {
    async everything() {
        const { StdioServerTransport } = await fromPackage('sdk/dist/esm/server/stdio.js');
        await (await everything()).connect(new StdioServerTransport());
    },
    stateless() {
        require('@modelcontextprotocol/server/stdio').serveStdio(stateless, { legacy : 'reject' });
    },
    https(certificate, key) {
        serveHttps(certificate, key);
        process.stdin.resume();
    },
};

process.stdin.on('end', () => process.exit());
MODES[process.argv[2]](...process.argv.slice(3));
