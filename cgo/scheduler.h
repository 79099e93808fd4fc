#ifndef PACKMUL_SCHEDULER_H
#define PACKMUL_SCHEDULER_H

#include <string>

// start_acl makes ACL use the thread count of whoever calls it, and returns
// ACL's build information. Without ACL it returns "".
std::string start_acl();

#endif
