#include "uhid_device.h"

#include <errno.h>
#include <linux/uhid.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int put(int uhid, const struct uhid_event *event) { return write(uhid, event, sizeof *event) < 0 ? -1 : 0; }

static int too_long(void) {
    errno = EMSGSIZE;
    return -1;
}

int uhid_create(int uhid, const char *name, const char *phys, const char *uniq, const uint8_t *descriptor, size_t size) {
    struct uhid_event event;
    if (size > sizeof event.u.create2.rd_data) return too_long();
    memset(&event, 0, sizeof event);
    event.type = UHID_CREATE2;
    snprintf((char *)event.u.create2.name, sizeof event.u.create2.name, "%s", name);
    snprintf((char *)event.u.create2.phys, sizeof event.u.create2.phys, "%s", phys);
    snprintf((char *)event.u.create2.uniq, sizeof event.u.create2.uniq, "%s", uniq);
    event.u.create2.bus = BUS_USB;
    event.u.create2.rd_size = (uint16_t)size;
    memcpy(event.u.create2.rd_data, descriptor, size);
    return put(uhid, &event);
}

int uhid_send(int uhid, const uint8_t *report, size_t size) {
    struct uhid_event event;
    if (size > sizeof event.u.input2.data) return too_long();
    memset(&event, 0, sizeof event);
    event.type = UHID_INPUT2;
    event.u.input2.size = (uint16_t)size;
    memcpy(event.u.input2.data, report, size);
    return put(uhid, &event);
}

int uhid_next(int uhid, uint8_t *report, size_t size) {
    struct uhid_event event, reply;
    if (size >= sizeof event.u.output.data) return too_long();
    memset(&event, 0, sizeof event);
    memset(&reply, 0, sizeof reply);
    if (read(uhid, &event, sizeof event) < 0) return -1;
    switch (event.type) {
    case UHID_OUTPUT:
        // hidraw puts the report's number first, which is 0 for a device that numbers none.
        if (event.u.output.size != size + 1 || event.u.output.data[0] != 0) return UHID_NEXT_NOTHING;
        memcpy(report, event.u.output.data + 1, size);
        return UHID_NEXT_REPORT;
    case UHID_CLOSE:
        return UHID_NEXT_CLOSED;
    // The device has no feature reports. Without a refusal, the program that asks would wait for 5 s.
    case UHID_GET_REPORT:
        reply.type = UHID_GET_REPORT_REPLY;
        reply.u.get_report_reply.id = event.u.get_report.id;
        reply.u.get_report_reply.err = EIO;
        return put(uhid, &reply) < 0 ? -1 : UHID_NEXT_NOTHING;
    case UHID_SET_REPORT:
        reply.type = UHID_SET_REPORT_REPLY;
        reply.u.set_report_reply.id = event.u.set_report.id;
        reply.u.set_report_reply.err = EIO;
        return put(uhid, &reply) < 0 ? -1 : UHID_NEXT_NOTHING;
    default:
        return UHID_NEXT_NOTHING;
    }
}
