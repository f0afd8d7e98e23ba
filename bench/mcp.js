// Times the official SDK's client for bench/mcp.py. Its arguments are a server's URL, or its
// command. Each line of input is an order, and gets a line in answer:
//
//     time WIDTH SECONDS    calls of `echo` a second, with WIDTH of them at a time
//     say MESSAGE           the result of one call, or its error
'use strict';
const sdk = path => require(`@modelcontextprotocol/sdk/client/${path}.js`);
const [where, ...args] = process.argv.slice(2);
const client = new (sdk('index').Client)({ name : 'bench', version : '1' });

async function echo(message) {
    return (await client.callTool({ name : 'echo', arguments : { message } })).content[0].text;
}

async function time(width, seconds) {
    const start = performance.now();
    let calls = 0;
    await Promise.all(Array.from({ length : width }, async () => {
        while (performance.now() < start + seconds * 1000) {
            const message = `call ${calls++}`;
            if (await echo(message) !== `Echo: ${message}`)
                throw new Error('a call got the wrong result');
        }
    }));
    return calls / (performance.now() - start) * 1000;
}

function transport() {
    if (!where.startsWith('https:'))
        return new (sdk('stdio').StdioClientTransport)(
            { command : where, args, stderr : 'ignore' });
    const requestInit = { headers : { authorization : `Bearer ${process.env.TOKEN}` } };
    return new (sdk('streamableHttp').StreamableHTTPClientTransport)(new URL(where),
                                                                     { requestInit });
}

async function main() {
    await client.connect(transport());
    await client.listTools();
    for await (const line of require('readline').createInterface({ input : process.stdin })) {
        const [order, ...words] = line.split(' ');
        console.log(order === 'time' ? await time(...words.map(Number))
                                     : await echo(words[0]).catch(error => error.message.trim()));
    }
    await client.close();
}

main();
