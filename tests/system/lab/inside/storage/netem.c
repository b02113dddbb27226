/* `tc qdisc replace dev lo root netem delay`, which busybox's tc cannot do. */

#include "storage.h"

#include <err.h>
#include <errno.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#define NANOSECONDS_A_TICK 64

void delay_loopback(int milliseconds)
{
    struct {
        struct nlmsghdr header;
        struct tcmsg where;
        struct rtattr kind_header;
        char kind[8];
        struct rtattr options_header;
        struct tc_netem_qopt options;
    } request = {
        {sizeof request, RTM_NEWQDISC, NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE, 0, 0},
        {.tcm_ifindex = if_nametoindex("lo"), .tcm_parent = TC_H_ROOT},
        {RTA_LENGTH(sizeof request.kind), TCA_KIND},
        "netem",
        {RTA_LENGTH(sizeof request.options), TCA_OPTIONS},
        {.latency = milliseconds * (1000000 / NANOSECONDS_A_TICK), .limit = 10000},
    };
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply;
    int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    if (send(fd, &request, sizeof request, 0) < 0 || recv(fd, &reply, sizeof reply, 0) < 0 ||
        (errno = -reply.result.error))
        err(1, "adding netem");
}
