# As written for NVIDIA's compilers.
CC = nvc
CXX = nvc++
FLAGS = -acc=gpu -gpu=cc80 -ta=tesla -fast -Minfo=accel -Msafeptr -mp=gpu -MD -I include
CFLAGS = $(FLAGS) -c99
CXXFLAGS = $(FLAGS) -std=c++14

rod: main.o librod.a
	$(CXX) $(FLAGS) -o $@ main.o -L. -lrod -Wl,--as-needed -lm

librod.a: step.o flux.o unused.o
	$(AR) rcs $@ $^

-include *.d
