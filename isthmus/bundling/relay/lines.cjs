// Node's own `readline` also ends a line at U+2028, which JSON allows inside a string.
"use strict";

const { StringDecoder } = require("node:string_decoder");

// Returns a function that takes a stream's chunks, and calls `each` with every whole line.
function splitter(each) {
  const decoder = new StringDecoder("utf8");
  let partial = "";
  return (chunk) => {
    const pieces = decoder.write(chunk).split("\n");
    pieces[0] = partial + pieces[0];
    partial = pieces.pop();
    for (const line of pieces) each(line.endsWith("\r") ? line.slice(0, -1) : line);
  };
}

module.exports = { splitter };
