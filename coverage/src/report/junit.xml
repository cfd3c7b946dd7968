<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="ginproof" tests="{{ tests }}" failures="{{ failures }}" errors="0">
{% for suite in suites %}
  <testsuite name="{{ suite.name }}" tests="{{ suite.tests }}" failures="{{ suite.failures }}" errors="0" skipped="{{ suite.skipped }}">
  {% for case in suite.cases %}
    <testcase classname="{{ case.class }}" name="{{ case.name }}" time="{{ case.time }}">
    {% if case.failure %}
      <failure type="{{ case.failure.id }}" message="{{ case.failure.message }}">{{ case.failure.detail or "" }}
replay: {{ case.failure.replay }}</failure>
    {% elif case.skipped %}
      <skipped message="{{ case.skipped }}"/>
    {% endif %}
    </testcase>
  {% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
