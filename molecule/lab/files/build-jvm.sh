#!/bin/sh
# Runs in a Debian system that has the JDK, Jetty and /Service.java. Writes the image's files to /layer.tar.
set -eu
mkdir -p /layer/bin /layer/opt/service
mkdir -m 1777 /layer/tmp
cd /layer

for jar in jetty12-ee10-servlet jetty12-http jetty12-io jetty12-security jetty12-server jetty12-session \
    jetty12-util jetty12-util-ajax jakarta-servlet-api slf4j-api slf4j-simple; do
    cp "/usr/share/java/$jar.jar" opt/service
done
javac -cp 'opt/service/*' -d opt/service /Service.java

# An emulated guest is slow to unpack a whole JRE. The class archive is one that every JRE ships with.
jlink --add-modules java.logging,java.management --generate-cds-archive --no-header-files --no-man-pages \
    --output opt/java
rm opt/java/lib/server/classes_nocoops.jsa
ldd opt/java/bin/java opt/java/lib/*.so opt/java/lib/server/*.so | grep -oE '\s/lib[^ ]+' | sort -u |
    xargs cp --parents --dereference --target-directory=.

cp /usr/bin/busybox bin/sh
cat >bin/service <<'SERVICE'
#!/bin/sh
exec /opt/java/bin/java "$@" -cp '/opt/service:/opt/service/*' Service
SERVICE
chmod 755 bin/service
tar -cf /layer.tar -- *
