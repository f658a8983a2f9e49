// Reads zanjir's OAuth metadata as the TypeScript SDK's MCP client does.
import { createRequire } from "node:module";

const [sdk, server] = process.argv.slice(2);
const auth = createRequire(sdk)("@modelcontextprotocol/sdk/client/auth.js");
const resource = await auth.discoverOAuthProtectedResourceMetadata(`${server}/mcp/tools`);
const metadata = await auth.discoverAuthorizationServerMetadata(resource.authorization_servers[0]);
console.log(metadata.token_endpoint);
