/* It must stay in the library. */
void absent(void);
void unused(void) { absent(); }
