/* allocators.h: the libraries allocate as base/mem.h does. Left to itself, OpenSSL may crash when
 * memory runs out, and Jansson reports the text that it was reading as malformed. */
#pragma once

void allocators_install(void); /* Before any of them is used. */
