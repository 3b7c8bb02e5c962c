"""Needs a running service, which cli/tests/service/install.rs starts."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
from halocline import Client, HaloclineError, JobFailed

RAMP = """#include <stdio.h>
#include <stdlib.h>
#include "../en-têtes/size.h"
double u[N][5];
int main(int argc, char **argv) {
    int base = 0, scale = atoi(argv[1]);
    double top = 0;
    fscanf(fopen("base.txt", "r"), "%d", &base);
#pragma acc parallel loop copyout(u) reduction(max:top)
    for (int j = 0; j < N; j++)
        for (int i = 0; i < 5; i++) {
            u[j][i] = base + scale * j + i;
            top = u[j][i] > top ? u[j][i] : top;
        }
    fprintf(fopen("top #1.txt", "w"), "%g", top);
    puts("été");
}
"""
ENDLESS = "#include <unistd.h>\nint main(void) { pause(); }"


class ClientTest(unittest.TestCase):
    def test_a_job_gives_its_field_whole_and_in_parts(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            files = {Path(folder, "src/ramp.c"): RAMP}
            files[Path(folder, "en-têtes/size.h")] = "#define N ROWS"
            for path, text in files.items():
                path.parent.mkdir()
                path.write_text(text, encoding="utf-8")
            inputs = {"base.txt": "1000"}
            job = Client().submit(
                list(files), inputs=inputs, ranks=2, flags=["-DROWS=8"], args=[10], name="ramp"
            )
        job = Client().job(job.id).wait()
        expected = 1000.0 + 10 * np.arange(8)[:, None] + np.arange(5)
        self.assertEqual((job.info["name"], job.stdout()), ("ramp", "été\n"))
        self.assertEqual(job.fields(), {"u": (8, 5)})
        np.testing.assert_array_equal(job.field("u"), expected)
        np.testing.assert_array_equal(job.field("u", -1), expected[-1])
        np.testing.assert_array_equal(job.field("u", np.s_[1::3, :-1]), expected[1::3, :-1])
        self.assertEqual([list(values) for values in job.history().values()], [[1074]])
        self.assertEqual(job.file("top #1.txt"), b"1074")
        self.assertEqual(len(job.profile()["ranks"]), 2)
        with self.assertRaisesRegex(HaloclineError, "outside an axis of 8"):
            job.field("u", 8)

    def test_failures_are_raised_with_their_cause(self) -> None:
        client = Client()
        with self.assertRaisesRegex(JobFailed, "bad.c:1"):
            client.submit({"bad.c": "int main(void) { return 1 +; }"}).wait()
        with self.assertRaisesRegex(JobFailed, "no agent can run this job"):
            client.submit({"main.c": ENDLESS}, ranks=9999).wait()
        with self.assertRaisesRegex(HaloclineError, "unknown field `rank`"):
            client.submit({"main.c": ENDLESS}, rank=2)
        with self.assertRaisesRegex(TypeError, "list of words"):
            client.submit({"main.c": ENDLESS}, flags="-DN=1 -O2")
        with self.assertRaises(HaloclineError) as refusal:
            Client(token="hc_wrong").submit({"main.c": ENDLESS})
        self.assertEqual(refusal.exception.status, 401)

    def test_a_job_outlasts_a_timeout_until_it_is_cancelled(self) -> None:
        job = Client().submit({"main.c": ENDLESS})
        with self.assertRaises(TimeoutError):
            job.wait(timeout=0.1)
        job.cancel()
        self.assertRaises(JobFailed, job.wait)
        self.assertEqual(job.state(), "cancelled")
