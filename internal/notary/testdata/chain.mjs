// Steps 1 to 3 of "Verifying" in docs/formats.md: node chain.mjs PAGE KEY < BUNDLE
import assert from "node:assert";
import crypto from "node:crypto";
import fs from "node:fs";

const [page, key] = process.argv.slice(2);
const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
const hash = (...parts) => crypto.hash("sha256", join(...parts), "buffer");
const base64 = (text) => Buffer.from(text, "base64");

const kinds = {};
for (const [, name, number, fields] of fs.readFileSync(page, "utf8").matchAll(/^\| `(\w+)` \| (\d+) \| (.*) \|/gm)) {
  kinds[name] = { number: +number, fields: [...fields.matchAll(/(\d+) `(\w+)` (\w+)/g)].sort((a, b) => a[1] - b[1]) };
}

const number = (n) => (BigInt(n) < 128n ? [Number(n)] : [Number(BigInt(n) % 128n) + 128, ...number(BigInt(n) / 128n)]);
const text = (s) => join(number(Buffer.byteLength(s)), s);
const list = (items, each) => join(number(items.length), ...items.map(each));
const time = (t) => number(BigInt(Date.parse(t.slice(0, 19) + "Z")) * 1000n + BigInt(t.slice(20, 26)));
const value = (v) => (v === null ? [0] : typeof v === "string" ? join([1], text(v)) : join([2], text(v.prefix), number(v.length), text(v.sha256)));
const types = {
  number, text, time,
  flag: () => [],
  numbers: (items) => list(items, number),
  texts: (items) => list(items, text),
  hash: (h) => join([32], Buffer.from(h, "hex")),
  values: (fields) => list(Object.entries(fields), ([name, values]) => join(text(name), list(values, value))),
};

function digest({ seq, time: at, kind, body, salt, withheld }) {
  if (withheld) return base64(withheld);
  const fields = kinds[kind].fields.filter(([, , name]) => name in body).map(([, n, name, type]) => join([+n], types[type](body[name])));
  return hash(salt ? join([0], base64(salt)) : [], [kinds[kind].number], number(seq), time(at), ...fields);
}

function open(note) {
  const [, signed, signature] = note.match(/^(.*\n)\n— \S+ (\S+)\n$/s);
  const x = base64(key.split("+").slice(2).join("+")).subarray(1).toString("base64url");
  assert(crypto.verify(null, Buffer.from(signed), { format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } }, base64(signature).subarray(4)));
  return signed;
}

function root(leaf, index, size, path) {
  if (size === 1) return hash([0], leaf);
  const left = 2 ** Math.ceil(Math.log2(size) - 1), other = base64(path.pop());
  return index < left ? hash([1], root(leaf, index, left, path), other) : hash([1], other, root(leaf, index - left, size - left, path));
}

const [first, ...entries] = fs.readFileSync(0, "utf8").trim().split("\n").map((line) => JSON.parse(line));
const [, task, count, signedHead, size, signedRoot] = open(first.statement).match(/^zanjir statement v1\ntask (\S+)\nhead (\d+) (\S+)\nlog (\d+) (\S+)\n/);
assert(open(first.checkpoint).startsWith(`${key.split("+")[0]}\n${size}\n${signedRoot}\n`));
assert.equal(root(`zanjir head v1\n${task}\n${count}\n${signedHead}\n`, first.leaf, +size, first.inclusion).toString("base64"), signedRoot);

const head = entries.reduce((head, entry) => hash(head, [kinds[entry.kind].number], digest(entry)), hash("zanjir chain v1\n", task));
console.log(head.toString("base64") === signedHead ? `intact through ${entries.length}` : "the entries do not lead to the signed head");
