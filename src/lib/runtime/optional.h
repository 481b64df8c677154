/* Connects code that was built with TACHO_OPTIONAL to this copy of the library. */
#pragma once

/* Connects the modules that are loaded, and lets later ones ask. Takes the loader's lock. */
void optional_modules_welcome(void);
