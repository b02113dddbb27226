#pragma once

_Noreturn void serve_fuse(const char *directory, int milliseconds);
void delay_loopback(int milliseconds);
