// The official TypeScript client, which gives up long before anyone approves, and tries again.
// It prints a line for each try. Its packages are found through NODE_PATH.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { ErrorCode } = require("@modelcontextprotocol/sdk/types.js");

const { url, token, launch, call } = JSON.parse(process.env.PLAN);

async function main() {
  const client = new Client({ name: "impatient", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(
    launch ? new StdioClientTransport(launch) : new StreamableHTTPClientTransport(new URL(url), { requestInit }),
  );
  await client.listTools();
  for (;;) {
    try {
      console.log(JSON.stringify((await client.callTool(call, undefined, { timeout: 1000 })).structuredContent));
      return await client.close();
    } catch (error) {
      if (error.code !== ErrorCode.RequestTimeout) throw error;
      console.log("timed out");
    }
  }
}

main();
