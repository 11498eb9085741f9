"""Why a row gets its prediction, and how each rule does on labelled rows."""
