/* Sends the ring to the viewer that launched us, so that it outlives even the shortest process. */
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "private.h"

/* Any user can take an abstract name once the viewer has let go of it. */
static bool peer_is_us_or_root(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size)) return false;
    return peer.uid == 0 || peer.uid == geteuid();
}

static bool send_ring(int connection, const char *secret, int descriptor_or_error) {
    int32_t error = descriptor_or_error < 0 ? -descriptor_or_error : 0;
    struct iovec parts[] = {{&error, sizeof error}, {(void *)secret, strlen(secret)}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(int))];
    } rights = {.room = {0}};
    if (!error) {
        rights.header.cmsg_len = CMSG_LEN(sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&rights.header), &descriptor_or_error, sizeof(int));
        message.msg_control = &rights;
        message.msg_controllen = sizeof rights;
    }
    return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

bool ring_hand_over(int descriptor_or_error) {
    const char *name = secure_getenv("ROCTERM_HANDOVER"); /* NAME:SECRET */
    const char *colon = name ? strchr(name, ':') : NULL;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!colon || (size_t)(colon - name) >= sizeof address.sun_path) return false;
    memcpy(address.sun_path + 1, name, colon - name);
    socklen_t address_size = offsetof(struct sockaddr_un, sun_path) + 1 + (colon - name);

    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0) return false;
    bool sent = !connect(connection, (struct sockaddr *)&address, address_size) &&
                peer_is_us_or_root(connection) && send_ring(connection, colon + 1, descriptor_or_error);
    close(connection);
    return sent;
}
