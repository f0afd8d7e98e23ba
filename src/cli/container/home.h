/* home.h: a home for a user who was given none. A service may have no $HOME, and a container's
 * runtime gives "/" to a user that the image's /etc/passwd lacks. */
#pragma once

/* If $HOME is unset, empty or "/", sets it to the account's home. A user with no account gets a
 * private directory in /tmp. Otherwise $HOME is left for the command to complain of. */
void home_settle(void);
