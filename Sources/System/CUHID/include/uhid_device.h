// A HID device that a process plays, through /dev/uhid. Swift cannot import the kernel's packed events.
// Each function returns -1 and sets errno if it fails.
#pragma once

#include <stddef.h>
#include <stdint.h>

/// Makes the device, on the bus USB. It lasts until `uhid` is closed.
int uhid_create(int uhid, const char *name, const char *phys, const char *uniq, const uint8_t *descriptor, size_t size);

/// Gives a report to every program that has the device open.
int uhid_send(int uhid, const uint8_t *report, size_t size);

enum { UHID_NEXT_NOTHING, UHID_NEXT_REPORT, UHID_NEXT_CLOSED };

/// Takes one event. It is a report only if a program wrote one of just `size` bytes, and then `report` holds it.
int uhid_next(int uhid, uint8_t *report, size_t size);
