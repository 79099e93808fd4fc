#ifndef PACKMUL_TEAM_H
#define PACKMUL_TEAM_H

#include "bridge.h"

// form_team sizes the calling thread's OpenMP team, and places its members.
void form_team(pm_team team, const int64_t *pins);

#endif
