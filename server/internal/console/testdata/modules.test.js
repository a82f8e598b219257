// One process runs them all, since to start node costs more than they do.

import "./diff.test.js";
import "./format.test.js";
import "./log.test.js";
import "./markdown.test.js";
import "./sse.test.js";
