// Calls Slack and three model providers with their own SDKs, as they are, and prints what came of each call.
import { createRequire } from "node:module";

const load = createRequire(process.argv[2]);
const { Anthropic } = load("@anthropic-ai/sdk");
const { OpenAI, toFile } = load("openai");
const { GoogleGenAI } = load("@google/genai");
const { WebClient } = load("@slack/web-api");

async function attempt(name, call) {
  const said = await call().catch((error) => `${error.status ?? error.statusCode}`);
  console.log(`${name}: ${said}`);
}

const slack = new WebClient("xoxb-placeholder", { retryConfig: { retries: 0 }, logLevel: "error" });
const post = (channel) => slack.chat.postMessage({ channel, text: "token=mine", token: "xoxb-placeholder" });
await attempt("slack", async () => (await post("C1")).ts);
await attempt("slack elsewhere", () => post("C2"));

const anthropic = new Anthropic();
const message = { model: "small", max_tokens: 9, messages: [{ role: "user", content: process.env.ZANJIR_TOKEN }] };
await attempt("anthropic", async () => (await anthropic.messages.create(message)).content[0].text);
const fetching = { ...message, tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] };
await attempt("anthropic fetching", () => anthropic.messages.create(fetching));

const openai = new OpenAI();
await attempt("openai", async () => (await openai.responses.create({ model: "small", input: "hi" })).id);
await attempt("openai resuming", () => openai.responses.create({ model: "small", input: "hi", previous_response_id: "r" }));
const hear = async (model) => openai.audio.transcriptions.create({ file: await toFile(Buffer.from("a sound"), "a.wav"), model });
await attempt("openai audio", async () => (await hear("small")).text);
await attempt("openai audio, large", () => hear("large"));

const gemini = new GoogleGenAI({});
await attempt("gemini", async () => (await gemini.models.generateContent({ model: "small", contents: "hi" })).text);
const browsing = { model: "small", contents: "hi", config: { tools: [{ urlContext: {} }] } };
await attempt("gemini fetching", () => gemini.models.generateContent(browsing));
