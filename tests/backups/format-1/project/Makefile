all: new.o old.o
new.o old.o: app.cpp
	g++ -c app.cpp -o $@
