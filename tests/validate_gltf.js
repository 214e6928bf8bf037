// Prints what Khronos' validator finds in each GLB given, as a JSON list.
const validator = require("gltf-validator");
const { readFileSync } = require("fs");

const reports = process.argv.slice(2).map((path) => validator.validateBytes(new Uint8Array(readFileSync(path))));
Promise.all(reports).then((all) => console.log(JSON.stringify(all.map((report) => report.issues))));
