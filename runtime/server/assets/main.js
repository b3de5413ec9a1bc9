// What every page runs.

import "./actions.js";
import "./forms.js";
import "./live.js";
