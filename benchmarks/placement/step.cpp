// step PLATFORM < FLOWS: simulates phases one after another, and prints the seconds of each.
// A phase is a count, and then as many lines of "FROM TO BYTES", whose flows all start at once.
#include <iostream>
#include <simgrid/s4u.hpp>

namespace s4u = simgrid::s4u;

static void run_phases() {
  for (size_t count; std::cin >> count;) {
    double started = s4u::Engine::get_clock();
    std::vector<s4u::CommPtr> flows;
    while (flows.size() < count) {
      std::string from, to;
      uint64_t bytes;
      std::cin >> from >> to >> bytes;
      flows.push_back(s4u::Comm::sendto_async(s4u::Host::by_name(from), s4u::Host::by_name(to), bytes));
    }
    for (auto& flow : flows)
      flow->wait();
    std::cout << s4u::Engine::get_clock() - started << std::endl;
  }
}

int main(int argc, char** argv) {
  s4u::Engine engine(&argc, argv);
  engine.load_platform(argv[1]);
  s4u::Actor::create("step", engine.get_all_hosts().front(), run_phases);
  engine.run();
}
